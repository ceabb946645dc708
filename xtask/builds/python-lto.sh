#!/bin/sh
# Python as in the image python:slim: shared, optimised from a profile and with LTO. It keeps its
# symbols, so that a test can compare a stripped copy with them.
./configure --prefix="$PREFIX" --enable-shared --enable-optimizations --with-lto \
  --without-ensurepip --without-static-libpython --disable-test-modules OPT='-DNDEBUG -O3' \
  LDFLAGS="-Wl,-rpath,$PREFIX/lib"
make PROFILE_TASK='-m test --pgo || true'
make install
