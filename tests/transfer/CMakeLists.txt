add_library(transfer_test_support STATIC bound.c model.c random_model.c replay.c world.c)
target_link_libraries(transfer_test_support PUBLIC meshplan_test_support)
# The tests of stored plans damage their tables one field at a time.
target_include_directories(transfer_test_support PUBLIC ${PROJECT_SOURCE_DIR}/lib)
meshplan_check_suites(transfer_test_support)
target_link_options(transfer_test_memory PRIVATE -Wl,--wrap=mp_arena_alloc,--wrap=mp_arena_describe_failure)
