# Each drivers/NAME.c becomes the program bench_NAME, which rows run as bench.driver("NAME").
file(GLOB drivers CONFIGURE_DEPENDS drivers/*.c)
foreach(driver ${drivers})
  get_filename_component(name ${driver} NAME_WE)
  add_executable(bench_${name} ${driver})
  target_include_directories(bench_${name} PRIVATE .)
  foreach(library meshplan_lib meshplan_client meshplan_json)
    target_link_libraries(bench_${name} PRIVATE $<TARGET_NAME_IF_EXISTS:${library}>)
  endforeach()
  set_target_properties(bench_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/bin)
endforeach()
