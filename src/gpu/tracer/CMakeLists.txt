# The kernel tracer and CUPTI's stand-in are built only where NVIDIA's headers are found.
option(WATTSHED_REQUIRE_TRACER "Fail if the kernel tracer cannot be built" OFF)
find_path(CUPTI_INCLUDE_DIR cupti.h HINTS $ENV{CUDA_HOME} /usr/local/cuda
          PATH_SUFFIXES include extras/CUPTI/include DOC "The folder of cupti.h, from CUDA 13 on")
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${CUPTI_INCLUDE_DIR} $ENV{CUDA_HOME} /usr/local/cuda
          PATH_SUFFIXES include DOC "The folder of cuda.h")
if(CUPTI_INCLUDE_DIR AND CUDA_INCLUDE_DIR)
  file(STRINGS ${CUDA_INCLUDE_DIR}/cuda.h definition REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" cuda_version "${definition}")
endif()
if(NOT cuda_version GREATER_EQUAL 13000)
  if(WATTSHED_REQUIRE_TRACER)
    message(FATAL_ERROR "The kernel tracer needs the headers of CUDA 13 and CUPTI")
  endif()
  message(STATUS "No CUPTI headers, so there is no kernel tracer")
  return()
endif()
include_directories(SYSTEM ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})

shared_library(tracer wattshed-tracer tracer.c src/gpu/tracer/exports.map ws_base ${CMAKE_DL_LIBS})
# Under libcupti's own name, this would hide the copy that PyTorch links.
shared_library(sim_cupti cupti-stand-in ${PROJECT_SOURCE_DIR}/src/sim/cupti/cupti.c
               src/sim/cupti/exports.map ws_sim sim_cuda)
set_target_properties(sim_cupti PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim
                      INSTALL_RPATH $ORIGIN)
