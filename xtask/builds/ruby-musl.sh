#!/bin/sh
# Ruby for musl, shared as in the image ruby:alpine, without its standard library.
./configure --prefix="$PREFIX" --enable-shared --disable-rubygems --disable-yjit --disable-rjit \
  --without-gmp CC=musl-gcc debugflags=
make ruby
install -D ruby "$PREFIX/bin/ruby"
mkdir "$PREFIX/lib"
cp --no-dereference libruby.so* "$PREFIX/lib"
