#!/bin/sh
# Ruby that can load its collector from a library, and its default collector as such a library.
./configure --prefix="$PREFIX" --enable-shared --disable-rubygems --disable-yjit --disable-rjit \
  --without-gmp --enable-dtrace --with-modular-gc="$PREFIX/gc" debugflags=
make ruby
make install-modular-gc MODULAR_GC=default
install -D ruby "$PREFIX/bin/ruby"
mkdir "$PREFIX/lib"
cp --no-dereference libruby.so* "$PREFIX/lib"
