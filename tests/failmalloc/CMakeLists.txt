# This copy of the arena gives each allocation a block of its own, so that each can fail.
add_library(meshplan_failing_malloc OBJECT failing_malloc.c ${PROJECT_SOURCE_DIR}/lib/core/arena.c)
target_compile_definitions(meshplan_failing_malloc PRIVATE ARENA_SANITIZED=)
target_link_libraries(meshplan_failing_malloc PUBLIC meshplan_lib)
target_link_options(meshplan_failing_malloc INTERFACE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=free)

meshplan_check_suites(meshplan_failing_malloc meshplan_every_method meshplan_fake_daemon)
