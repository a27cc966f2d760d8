if(NOT MESHPLAN_MPI)
  return()
endif()

add_executable(mpi_test_executor test_executor.c)
target_link_libraries(mpi_test_executor PRIVATE meshplan_test_support meshplan_mpi meshplan_failing_malloc m)
set_target_properties(mpi_test_executor PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/bin)
add_test(NAME mpi_test_executor
         COMMAND ${PROJECT_SOURCE_DIR}/deploy/local-mpirun.sh 8 $<TARGET_FILE:mpi_test_executor>)
# Open MPI leaks memory of its own, from plug-ins that are unloaded before they can be named.
set_tests_properties(mpi_test_executor PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
