pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(shared ${PROJECT_SOURCE_DIR}/../shared)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Linking the stand-ins makes them the only NVIDIA libraries that a test can load.
file(GLOB sources CONFIGURE_DEPENDS support/*.c)
add_library(support STATIC ${sources})
target_include_directories(support PUBLIC .)
target_compile_definitions(support PRIVATE SHARED_DATA="${shared}/data")
target_link_libraries(support PUBLIC ws_session ws_doctor ws_daemon ws_sim_evaluation sim_nvml sim_cuda PkgConfig::CMOCKA)
if(TARGET tracer)
  target_compile_definitions(support PRIVATE TRACER_PATH="$<TARGET_FILE:tracer>" CUPTI_PATH="$<TARGET_FILE:sim_cupti>")
  add_dependencies(support tracer sim_cupti)
endif()
target_link_options(support PUBLIC -Wl,--no-as-needed -Wl,--disable-new-dtags)

# `make test` gives ctest 16 slots for each core. A test in real time mostly sleeps, so it takes one
# slot and starts first. A test that computes takes eight, and yields the processor to the others.
function(add_sleeping_test name label)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 900 COST 1000)
endfunction()

function(add_computing_test name label)
  add_test(NAME ${name} COMMAND nice ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 2400 PROCESSORS 8)
endfunction()

# These judge savings and slowdowns over many seeds. They take half of the C tests' time, and reach
# hardly a line that the others do not, so CI runs them without sanitizers.
set(seeded_tests test_balancing test_budget_property test_guard test_loops test_saving
    test_slowdown_property test_stragglers)

file(GLOB sources CONFIGURE_DEPENDS unit/test_*.c)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} support library)
  add_computing_test(${name} c $<TARGET_FILE:${name}>)
endforeach()
set_tests_properties(${seeded_tests} PROPERTIES LABELS seeded)

# The longest start first, so that none is left running alone at the end.
set_tests_properties(test_guard test_loops test_saving test_session test_stragglers PROPERTIES COST 100)

target_compile_definitions(test_daemon_samples PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/compatibility")
target_compile_definitions(test_site_terms PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/compatibility")
target_compile_definitions(test_document PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/compatibility")

add_executable(bench-saving ../bench/saving.c)
target_link_libraries(bench-saving support)

add_executable(bench-balancing ../bench/balancing.c)
target_link_libraries(bench-balancing support)

add_executable(bench-forecast ../bench/forecast.c)
target_link_libraries(bench-forecast support)

add_executable(bench-pausing ../bench/pausing.c)
target_link_libraries(bench-pausing support)

add_executable(bench-smoothing ../bench/smoothing.c)
target_link_libraries(bench-smoothing support)

add_executable(bench-switching ../bench/switching.c)
target_link_libraries(bench-switching support)

add_executable(bench-regions ../bench/regions.c)
target_link_libraries(bench-regions support)

add_executable(bench-deciding ../bench/deciding.c)
target_link_libraries(bench-deciding ws_policy)

add_executable(bench-allocating ../bench/allocating.c)
target_link_libraries(bench-allocating ws_site)

add_executable(bench-transformer ../bench/transformer.c)
target_link_libraries(bench-transformer support)

add_library(bench-ppo MODULE ../bench/ppo.c)
target_link_libraries(bench-ppo ws_policy)

add_executable(show-clocks cli/show_clocks.c)
target_link_libraries(show-clocks sim_nvml)

add_executable(meddle cli/meddle.c)
target_link_libraries(meddle ws_sim)

add_executable(watch-limits cli/watch_limits.c)
target_link_libraries(watch-limits ws_sim)

add_executable(watch-energy cli/watch_energy.c)
target_link_libraries(watch-energy ws_sim)

add_executable(bench-nodes ../bench/nodes.c)
target_link_libraries(bench-nodes ws_site)

add_executable(bench-requests ../bench/requests.c)
target_link_libraries(bench-requests ws_sim ws_daemon_client)

add_executable(bench-marks ../bench/marks.c)
target_link_libraries(bench-marks support library)

set(unittest env --chdir=${CMAKE_CURRENT_SOURCE_DIR} WATTSHED_BUILD=${PROJECT_BINARY_DIR}
    ${Python3_EXECUTABLE} -B -m unittest -v)

# The tests in one file run in turn, so the longest file sets the time that all take.
file(GLOB sources CONFIGURE_DEPENDS cli/test_*.py)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  if(name MATCHES "^test_(analyze|api|compare|control|fleet|help|json|kernels|log_forms|planning|traces)$")
    add_computing_test(cli_${name} cli ${unittest} cli.${name})
  else()
    add_sleeping_test(cli_${name} cli ${unittest} cli.${name})
  endif()
endforeach()

# Sanitizers add calls and variables of their own to every object.
if(NOT WATTSHED_SANITIZE)
  add_computing_test(layers layers ${unittest} layers.test_layers)
endif()

function(add_acceptance_test name suite)
  add_computing_test(accept_${name} accept
                     ${Python3_EXECUTABLE} ${shared}/accept/accept ${suite} --binary $<TARGET_FILE:wattshed> ${ARGN})
  if(NOT EXISTS ${shared}/accept/accept)
    set_tests_properties(accept_${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

foreach(suite pipeline hardware logs forms steering kernels fleet)
  add_acceptance_test(${suite} ${suite})
endforeach()
add_acceptance_test(steering_70b steering --data ${shared}/data/70b)

# Every build compiles the fuzz targets, and one with libFuzzer makes programs of them.
file(GLOB sources CONFIGURE_DEPENDS fuzz/*.c)
set_source_files_properties(${sources} PROPERTIES COMPILE_DEFINITIONS FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
add_library(fuzz_targets OBJECT ${sources})
target_include_directories(fuzz_targets PRIVATE .)
target_link_libraries(fuzz_targets ws_session)
list(FILTER sources EXCLUDE REGEX driver.c)
if(WATTSHED_SANITIZE MATCHES fuzzer)
  add_custom_target(fuzzers)
  foreach(source IN LISTS sources)
    get_filename_component(name ${source} NAME_WE)
    add_executable(fuzz-${name} ${source} fuzz/driver.c)
    target_include_directories(fuzz-${name} PRIVATE .)
    target_link_libraries(fuzz-${name} ws_top -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz-${name})
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
    add_test(NAME fuzz_${name} COMMAND fuzz-${name} -max_total_time=${FUZZ_SECONDS} -seed=1 -max_len=4096
             -timeout=10 corpus/${name} ${CMAKE_CURRENT_SOURCE_DIR}/fixtures/${name})
    set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz)
  endforeach()
endif()

# What is left out stays in compile_commands.json, so it is still linted.
if(NOT WATTSHED_UNIT_TESTS)
  get_directory_property(targets BUILDSYSTEM_TARGETS)
  list(REMOVE_ITEM targets support ${seeded_tests})
  foreach(target IN LISTS targets)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if(target STREQUAL fuzz_targets OR (target MATCHES "^(test_|bench-)" AND support IN_LIST libraries))
      set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
  endforeach()
endif()
