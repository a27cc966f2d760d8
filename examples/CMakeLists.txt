if(MESHPLAN_MPI)
  add_executable(mpi_worker mpi_worker.c)
  target_link_libraries(mpi_worker PRIVATE meshplan_client meshplan_mpi)
endif()
