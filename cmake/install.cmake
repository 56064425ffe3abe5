# The programs find their parts beside them, as in the build folder. So all go in one private
# folder, which also keeps the stand-ins for NVIDIA's libraries off the loader's path.
include(GNUInstallDirs)
if(SKBUILD)
  set(private wattshed/_native)
  set(share ${SKBUILD_DATA_DIR}/share)
  set(man ${share}/man)
else()
  set(private ${CMAKE_INSTALL_LIBDIR}/wattshed)
  set(share ${CMAKE_INSTALL_DATADIR})
  set(man ${CMAKE_INSTALL_MANDIR})
endif()
set(staged ${PROJECT_BINARY_DIR}/install)
file(MAKE_DIRECTORY ${staged})

install(TARGETS wattshed wattshedd signal-witness DESTINATION ${private})
install(TARGETS sim_nvml sim_cuda DESTINATION ${private}/sim)
if(TARGET tracer)
  install(TARGETS tracer DESTINATION ${private})
  install(TARGETS sim_cupti DESTINATION ${private}/sim)
endif()
install(DIRECTORY packaging/grafana packaging/prometheus packaging/slurm
        DESTINATION ${share}/wattshed USE_SOURCE_PERMISSIONS)
install(FILES packaging/wattshedd.ini DESTINATION ${share}/wattshed)

# The programs write their own manuals and completion, so they have to run here.
if(CMAKE_CROSSCOMPILING_EMULATOR OR NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT ${staged}/wattshed.fish DEPENDS wattshed wattshedd
    COMMAND ${CMAKE_COMMAND} -E rm -rf man
    COMMAND wattshed --manual man
    COMMAND wattshedd --manual man
    COMMAND wattshed completion bash > wattshed.bash
    COMMAND wattshed completion zsh > _wattshed
    COMMAND wattshed completion fish > wattshed.fish
    WORKING_DIRECTORY ${staged} COMMENT "Writing the manual and completion")
  add_custom_target(manual ALL DEPENDS ${staged}/wattshed.fish)
  install(DIRECTORY ${staged}/man/ DESTINATION ${man})
  install(FILES ${staged}/wattshed.bash DESTINATION ${share}/bash-completion/completions RENAME wattshed)
  install(FILES ${staged}/_wattshed DESTINATION ${share}/zsh/site-functions)
  install(FILES ${staged}/wattshed.fish DESTINATION ${share}/fish/vendor_completions.d)
endif()

# pip makes the commands itself, and a wheel can hold no links.
if(SKBUILD)
  install(TARGETS library LIBRARY DESTINATION ${private} NAMELINK_SKIP)
  if(WATTSHED_BUNDLED_LICENSES)
    install(DIRECTORY ${WATTSHED_BUNDLED_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled)
  endif()
  return()
endif()

# Links and package files hold only relative paths, so the prefix can be moved.
function(install_link name folder target_folder)
  get_filename_component(from ${folder} ABSOLUTE BASE_DIR ${CMAKE_INSTALL_PREFIX})
  get_filename_component(to ${target_folder}/${name} ABSOLUTE BASE_DIR ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH way ${from} ${to})
  file(CREATE_LINK ${way} ${staged}/${name} SYMBOLIC)
  install(FILES ${staged}/${name} DESTINATION ${folder})
endfunction()

get_target_property(abi library SOVERSION)
install_link(wattshed ${CMAKE_INSTALL_BINDIR} ${private})
install_link(wattshedd ${CMAKE_INSTALL_SBINDIR} ${private})
install_link(libwattshed.so.${abi} ${private} ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY python/wattshed DESTINATION ${private}/python PATTERN __pycache__ EXCLUDE)
install(FILES packaging/systemd/wattshedd.service DESTINATION lib/systemd/system)

install(DIRECTORY include/wattshed TYPE INCLUDE)
set_target_properties(library PROPERTIES EXPORT_NAME wattshed)
install(TARGETS library EXPORT wattshed INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/wattshed)
install(EXPORT wattshed NAMESPACE wattshed:: FILE wattshed-config.cmake DESTINATION ${package})
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${staged}/wattshed-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${staged}/wattshed-config-version.cmake DESTINATION ${package})

file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/wattshed.pc.in ${staged}/wattshed.pc @ONLY)
install(FILES ${staged}/wattshed.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
