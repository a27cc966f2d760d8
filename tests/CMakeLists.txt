pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(meshplan_test_support STATIC ${support_sources})
target_include_directories(meshplan_test_support PUBLIC .)
target_link_libraries(meshplan_test_support PUBLIC meshplan_lib PkgConfig::CHECK)

# Makes one program and one test of each test_*.c in this directory, linked with the arguments.
function(meshplan_check_suites)
  get_filename_component(group ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  file(GLOB suites CONFIGURE_DEPENDS test_*.c)
  foreach(suite ${suites})
    get_filename_component(name ${suite} NAME_WE)
    add_executable(${group}_${name} ${suite})
    target_link_libraries(${group}_${name} PRIVATE meshplan_test_support ${ARGN})
    set_target_properties(${group}_${name} PROPERTIES
                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests/bin)
    add_test(NAME ${group}_${name} COMMAND ${group}_${name})
  endforeach()
endfunction()

file(GLOB groups CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(group ${groups})
  get_filename_component(directory ${group} DIRECTORY)
  add_subdirectory(${directory})
endforeach()
