# The tests build this against an installed copy; here it only gets a compile command to lint with.
add_library(deploy_ask_daemon OBJECT EXCLUDE_FROM_ALL ask_daemon.c)
target_link_libraries(deploy_ask_daemon PRIVATE meshplan_client)
