#!/bin/sh
# Python by clang, which also compiles the builds that uv installs.
./configure --prefix="$PREFIX" --without-ensurepip --disable-test-modules CC=clang \
  OPT='-DNDEBUG -O3'
make
make install
