if(MESHPLAN_MPI)
  add_executable(mpi_worker mpi/worker.c mpi/tiles.c mpi/report.c)
  target_link_libraries(mpi_worker PRIVATE meshplan_client meshplan_mpi meshplan_draw)
endif()
