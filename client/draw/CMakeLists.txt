file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(meshplan_draw STATIC ${sources})
target_include_directories(meshplan_draw PUBLIC ..)
target_link_libraries(meshplan_draw PUBLIC meshplan_proto)
