# Everything that the benchmark runs.
add_custom_target(benchmark)
foreach(target meshplan_cli meshpland meshplan_grpc meshplan_python)
  if(TARGET ${target})
    add_dependencies(benchmark ${target})
  endif()
endforeach()

# Each drivers/NAME.c becomes the program bench_NAME, which rows run as bench.driver("NAME").
file(GLOB drivers CONFIGURE_DEPENDS drivers/*.c)
foreach(driver ${drivers})
  get_filename_component(name ${driver} NAME_WE)
  add_executable(bench_${name} ${driver})
  target_include_directories(bench_${name} PRIVATE .)
  target_link_libraries(bench_${name} PRIVATE meshplan_client meshplan_json)
  set_target_properties(bench_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/bin)
  add_dependencies(benchmark bench_${name})
endforeach()
