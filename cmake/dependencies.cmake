# Names all that is missing at once, since under pip each attempt starts from nothing.
find_package(Threads REQUIRED)
find_package(PkgConfig)
find_package(ZLIB)

set(missing "")
if(NOT PKG_CONFIG_FOUND)
  list(APPEND missing pkg-config)
endif()
if(NOT ZLIB_FOUND)
  list(APPEND missing zlib1g-dev)
endif()

function(dependency name debian_package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} IMPORTED_TARGET ${ARGN})
  endif()
  if(NOT ${name}_FOUND)
    set(missing ${missing} ${debian_package} PARENT_SCOPE)
  endif()
endfunction()

dependency(JANSSON libjansson-dev jansson>=2.11)
dependency(EXPAT libexpat1-dev expat)
dependency(KISSFFT libkissfft-dev kissfft-float)
dependency(NATS libnats-dev libnats>=3.4)
dependency(INIH libinih-dev inih)
dependency(NCURSES libncurses-dev ncursesw>=6)
dependency(LIBEVENT libevent-dev libevent_core>=2.1.12 libevent_extra)
dependency(CURL libcurl4-openssl-dev libcurl>=7.87)

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Building Wattshed needs packages that are missing or too old. On Debian and Ubuntu:\n"
                      "  sudo apt-get install ${missing}\n"
                      "Its wheel needs none of them (see docs/install.md).")
endif()
