cmake_minimum_required(VERSION 3.18)
project(wattshed VERSION 0.1.0 LANGUAGES C)

option(WATTSHED_TESTS "Build the tests" OFF)
option(WATTSHED_UNIT_TESTS "With them, build all the unit tests and the benchmarks that share their code" ON)
option(WATTSHED_WERROR "Treat warnings as errors" OFF)
set(WATTSHED_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
add_compile_options(-std=c17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/dependencies.cmake)

include_directories(include src)
add_compile_definitions(_GNU_SOURCE WATTSHED_VERSION="${PROJECT_VERSION}")
add_compile_options(
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wformat=2 -Wvla
  -Wstrict-prototypes -Wmissing-prototypes -fstack-protector-strong
  -ffp-contract=off # the same plan on every processor
  $<$<BOOL:${WATTSHED_WERROR}>:-Werror>)
add_link_options(-Wl,--as-needed -Wl,-z,relro,-z,now)
if(WATTSHED_SANITIZE)
  add_compile_options(-fsanitize=${WATTSHED_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${WATTSHED_SANITIZE})
endif()

# A folder of src/ and its subfolders, as a static library. It may use what it names and all that
# those use, and may name only what is declared before it. tests/layers holds the code to this.
function(module folder)
  cmake_parse_arguments(ARG "" "EXCEPT" "USES" ${ARGN})
  string(REPLACE / _ name ${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/${folder}/*.c)
  if(ARG_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "^src/${folder}/(${ARG_EXCEPT})")
  endif()
  add_library(ws_${name} STATIC ${sources})
  set_target_properties(ws_${name} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY modules)
  target_link_libraries(ws_${name} PUBLIC ${ARG_USES})
endfunction()

# A shared library that exports only what its version script lists, and is never unloaded.
function(shared_library target name sources exports)
  add_library(${target} SHARED ${sources})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINK_DEPENDS ${PROJECT_SOURCE_DIR}/${exports})
  target_link_options(${target} PRIVATE -Wl,--version-script=${PROJECT_SOURCE_DIR}/${exports} -Wl,-z,nodelete)
  target_link_libraries(${target} PRIVATE ${ARGN})
endfunction()

module(base USES m Threads::Threads PkgConfig::JANSSON)
module(tables USES ws_base ZLIB::ZLIB)
module(gpu USES ws_base ${CMAKE_DL_LIBS} EXCEPT "tracer/")
module(analysis USES ws_tables PkgConfig::KISSFFT PkgConfig::EXPAT)
module(plan USES ws_tables ws_analysis)
module(policy USES ws_plan)
module(daemon/client USES ws_policy ws_gpu)
module(rank USES ws_daemon_client ws_gpu EXCEPT "api")
module(site USES ws_daemon_client PkgConfig::NATS PkgConfig::CURL ${CMAKE_DL_LIBS})
module(daemon USES ws_site ws_gpu PkgConfig::INIH PkgConfig::LIBEVENT EXCEPT "client/")
module(report USES ws_site)
module(session USES ws_rank ws_report)
module(doctor USES ws_report ws_gpu)
module(top USES ws_session ws_daemon PkgConfig::NCURSES)
module(sim USES ws_plan ws_gpu EXCEPT "nvml.c|cuda.c|cupti/|evaluation/")
module(sim/evaluation USES ws_sim ws_report)
module(cli USES ws_session ws_doctor ws_top ws_sim_evaluation EXCEPT "main.c|wattshedd.c|witness.c")

# Optimising under sanitizers is slow, and neither tests nor fuzzers spend their time in these.
if(WATTSHED_SANITIZE)
  set(cold report doctor top cli)
  if(WATTSHED_SANITIZE MATCHES fuzzer)
    list(APPEND cold policy gpu session)
  endif()
  foreach(name IN LISTS cold)
    target_compile_options(ws_${name} PRIVATE -O0)
  endforeach()
endif()

file(GLOB sources CONFIGURE_DEPENDS src/rank/api*.c)
shared_library(library wattshed "${sources}" src/rank/exports.map ws_rank)
set_target_properties(library PROPERTIES SOVERSION 1) # it rises only if old programs would break
shared_library(sim_nvml nvidia-ml src/sim/nvml.c src/sim/exports.map ws_sim)
shared_library(sim_cuda cuda src/sim/cuda.c src/sim/exports.map ws_sim)
set_target_properties(sim_nvml sim_cuda PROPERTIES SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY sim)

add_executable(wattshed src/cli/main.c)
target_link_libraries(wattshed ws_cli)
add_executable(signal-witness src/cli/witness.c)
target_link_libraries(signal-witness ws_session)
add_dependencies(wattshed signal-witness)
add_executable(wattshedd src/cli/wattshedd.c src/cli/command.c src/cli/help.c src/cli/completion.c)
target_link_libraries(wattshedd ws_daemon)

add_subdirectory(src/gpu/tracer)
include(cmake/install.cmake)

# `wattshed` finds the Python package, like all its other parts, relative to itself.
if(SKBUILD)
  target_compile_definitions(ws_session PUBLIC PYTHON_PACKAGE="..")
  return()
endif()
target_compile_definitions(ws_session PUBLIC PYTHON_PACKAGE="python/wattshed")
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python ${PROJECT_BINARY_DIR}/python SYMBOLIC)

add_executable(example-pipeline examples/pipeline.c)
target_link_libraries(example-pipeline library sim_cuda)
add_subdirectory(examples)

if(WATTSHED_TESTS)
  pkg_check_modules(MPI REQUIRED IMPORTED_TARGET mpich)
  add_executable(example-mpi examples/mpi.c)
  target_link_libraries(example-mpi library sim_cuda PkgConfig::MPI)
  enable_testing()
  add_subdirectory(tests)
endif()
