# What is built, and how. A Python wheel (SKBUILD) needs neither the daemon nor MPI.
include(CMakeDependentOption)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

if(NOT SKBUILD AND NOT DEFINED MESHPLAN_MPI)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(NOT DEFINED MESHPLAN_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
endif()

cmake_dependent_option(MESHPLAN_DAEMON "Build meshpland and the command's gRPC module" ON
                       "NOT SKBUILD" OFF)
option(MESHPLAN_MPI "Build the MPI executor (default: if MPI is found)" ${MPI_FOUND})
option(MESHPLAN_PYTHON "Build the Python package (default: if Python is found)" ${Python_FOUND})
option(MESHPLAN_TESTS "Build the test suites and benchmark drivers" OFF)
option(MESHPLAN_WERROR "Treat warnings as errors" OFF)
set(MESHPLAN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
# Each of the many test programs would optimise the whole library again.
if(NOT MESHPLAN_TESTS)
  set(lto_default ON)
endif()
option(MESHPLAN_LTO "Optimise at link time (default: unless tests are built)" ${lto_default})
