pkg_check_modules(YAJL REQUIRED IMPORTED_TARGET GLOBAL yajl)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(meshplan_json STATIC ${sources})
target_include_directories(meshplan_json PUBLIC ..)
target_link_libraries(meshplan_json PUBLIC meshplan_client PRIVATE PkgConfig::YAJL)
