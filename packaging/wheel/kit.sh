#!/bin/sh
# Usage: kit.sh FOLDER JOBS
# Fills FOLDER with glibc 2.28, the libraries that the wheel carries, and their licences. All but
# libevent, which only the daemon uses, are static: so a job's process sees none of their symbols.
set -eu
here=$(dirname "$(realpath "$0")")
KIT=$(realpath -m "$1") jobs=$2
export KIT
if ! command -v micromamba >/dev/null; then
    echo "Install micromamba, which fetches glibc 2.28 from conda-forge, and run this again" >&2
    exit 1
fi

micromamba create --quiet --yes --prefix "$KIT" --override-channels --channel conda-forge --no-deps \
    sysroot_linux-64=2.28=h4ee821c_9 kernel-headers_linux-64=4.18.0=he073ed8_9 \
    openssl=3.6.4=h781a0a9_0 libopenssl-static=3.6.4=h7cc23a3_0 \
    zlib=1.3.2=h25fd6f3_3 libevent=2.1.12=h5348a74_2
cd "$KIT"
ln -s x86_64-conda-linux-gnu/sysroot sysroot
rm lib/libssl.so* lib/libcrypto.so* lib/libz.so
mkdir licenses
for name in openssl zlib libevent; do
    unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' conda-meta/$name-*.json)
    cat "$unpacked"/info/licenses/* >licenses/$name.txt
done

# conda-forge lacks these as static libraries. Their folders' names below hold them to their
# versions, but for expat and curl, which follow Debian's security updates.
"$here/../../scripts/debian.sh" source trixie source expat jansson kissfft libinih nats.c curl
jansson=source/jansson-2.14 kissfft=source/kissfft-131.1.0
inih=source/libinih-59 nats=source/nats.c-3.10.1
expat=$(echo source/expat-*/expat) curl=$(echo source/curl-*/)
cp "$expat/COPYING" licenses/expat.txt
cp $jansson/LICENSE licenses/jansson.txt
cat $kissfft/COPYING $kissfft/LICENSES/BSD-3-Clause >licenses/kissfft.txt
cp $inih/LICENSE.txt licenses/inih.txt
cp $nats/LICENSE licenses/nats.txt
cp "$curl/COPYING" licenses/curl.txt

build() {
    source=$1
    shift
    CFLAGS=-w cmake -S "$source" -B "$source/built" --log-level=ERROR -Wno-deprecated --no-warn-unused-cli \
        -DCMAKE_TOOLCHAIN_FILE="$here/toolchain.cmake" -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_INSTALL_PREFIX="$KIT" -DCMAKE_INSTALL_LIBDIR=lib "$@" >/dev/null
    cmake --build "$source/built" --parallel "$jobs" --target install >/dev/null
}

compile() {
    "${CC:-cc}" --sysroot=sysroot -Iinclude -O2 -fPIC -c "$2" -o "source/$1.o"
    ar rcs "lib/lib$1.a" "source/$1.o"
}

describe() {
    printf 'Name: %s\nDescription:\nVersion: %s\nCflags: -I%s %s\nLibs: -L%s %s\n' \
        "$1" "$2" "$KIT/include" "${4:-}" "$KIT/lib" "$3" >"lib/pkgconfig/$1.pc"
}

build "$expat" -DEXPAT_SHARED_LIBS=OFF -DEXPAT_BUILD_DOCS=OFF -DEXPAT_BUILD_EXAMPLES=OFF \
    -DEXPAT_BUILD_TESTS=OFF -DEXPAT_BUILD_TOOLS=OFF
build $jansson -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF -DJANSSON_WITHOUT_TESTS=ON
build $kissfft -DKISSFFT_STATIC=ON -DKISSFFT_TEST=OFF -DKISSFFT_TOOLS=OFF
build $nats -DNATS_BUILD_LIB_SHARED=OFF -DNATS_BUILD_STREAMING=OFF -DNATS_BUILD_EXAMPLES=OFF \
    -DBUILD_TESTING=OFF

# Only HTTP, with OpenSSL. It makes a few requests a second at most, so it is built for the shortest
# build: as one file, unoptimised, and without the checks whose answers are known on Linux.
without=$(printf -- '-DCURL_DISABLE_%s=ON ' ALTSVC AWS COOKIES DIGEST_AUTH DOH GETOPTIONS HSTS \
    KERBEROS_AUTH MIME NEGOTIATE_AUTH NETRC NTLM OPENSSL_AUTO_LOAD_CONFIG PROGRESS_METER SRP WEBSOCKETS)
# shellcheck disable=SC2086 # the options are meant to be split
build "$curl" $without -DHTTP_ONLY=ON -DCMAKE_UNITY_BUILD=ON -DCMAKE_C_FLAGS_RELEASE=-O0 -D_CURL_PREFILL=ON \
    -DBUILD_SHARED_LIBS=OFF -DBUILD_CURL_EXE=OFF -DBUILD_EXAMPLES=OFF -DBUILD_TESTING=OFF \
    -DBUILD_LIBCURL_DOCS=OFF -DBUILD_MISC_DOCS=OFF -DENABLE_CURL_MANUAL=OFF -DPICKY_COMPILER=OFF \
    -DCURL_ZLIB=OFF -DCURL_BROTLI=OFF -DCURL_ZSTD=OFF -DUSE_NGHTTP2=OFF -DUSE_LIBIDN2=OFF \
    -DCURL_USE_LIBPSL=OFF -DCURL_USE_LIBSSH2=OFF \
    -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none -DCURL_CA_FALLBACK=ON

compile inih $inih/ini.c
cp $inih/ini.h include
describe inih "${inih##*-}" -linih

# Debian 12's build needs nothing that glibc 2.28 lacks. It looks for terminals' descriptions in
# /etc, /lib and /usr/share, so it finds Red Hat's too.
"$here/../../scripts/debian.sh" bookworm bookworm amd64 libncurses-dev
cp bookworm/usr/lib/x86_64-linux-gnu/libncursesw.a bookworm/usr/lib/x86_64-linux-gnu/libtinfo.a lib
cp bookworm/usr/include/curses.h bookworm/usr/include/ncurses_dll.h bookworm/usr/include/unctrl.h include
cp bookworm/usr/share/doc/libtinfo6/copyright licenses/ncurses.txt
describe ncursesw 6.4 "-lncursesw -ltinfo"

compile trust "$here/openssl.c"
tls="-ltrust -lssl -lcrypto -ldl -pthread"
describe libnats "${nats##*-}" "-Wl,--wrap=SSL_CTX_set_default_verify_paths -lnats_static $tls"
describe libcurl "$(basename "${curl##*-}")" "-Wl,--wrap=X509_STORE_set_default_paths -lcurl $tls" -DCURL_STATICLIB
