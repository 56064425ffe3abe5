# The system's compiler, with glibc 2.28 and no other libraries than those of kit.sh, in $KIT.
set(CMAKE_SYSROOT $ENV{KIT}/sysroot)
set(CMAKE_C_FLAGS_INIT "-B${CMAKE_SYSROOT}/usr/lib64") # Debian's would take its own start files
set(CMAKE_C_FLAGS_RELEASE -O2 CACHE STRING "")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

set(CMAKE_PREFIX_PATH $ENV{KIT})
set(CMAKE_FIND_ROOT_PATH $ENV{KIT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(ENV{PKG_CONFIG_LIBDIR} $ENV{KIT}/lib/pkgconfig)
unset(ENV{PKG_CONFIG_PATH})
