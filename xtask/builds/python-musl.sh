#!/bin/sh
# Python for musl, shared and stripped as in the image python:alpine.

# musl-gcc wraps the compiler for glibc, and would answer for that.
sed -i 's/--print-multiarch/--no-such-option/' configure
./configure --prefix="$PREFIX" --enable-shared --without-ensurepip --disable-test-modules \
  --with-pkg-config=no CC=musl-gcc OPT='-DNDEBUG -O3' LDFLAGS="-s -Wl,-rpath,$PREFIX/lib"
make
make install
