meshplan_check_suites()
