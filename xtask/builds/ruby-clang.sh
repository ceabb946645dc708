#!/bin/sh
# Ruby by clang, which inlines other functions of the collector than GCC does.
./configure --prefix="$PREFIX" --disable-rubygems --disable-yjit --disable-rjit \
  --without-gmp CC=clang debugflags=
make ruby
install -D ruby "$PREFIX/bin/ruby"
