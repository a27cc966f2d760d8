find_package(MPI REQUIRED COMPONENTS C)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(meshplan_mpi STATIC ${sources})
target_include_directories(meshplan_mpi PUBLIC include)
target_link_libraries(meshplan_mpi PUBLIC meshplan_lib MPI::MPI_C)
