#!/bin/sh
# PHP as in the image php:alpine, and the same code linked statically.
./configure --prefix="$PREFIX" --disable-all --disable-cgi --disable-phpdbg --with-pic \
  CC=musl-gcc CFLAGS='-O2 -fstack-protector-strong' LDFLAGS=-pie
make install-cli
rm sapi/cli/php
make cli LDFLAGS= EXTRA_LDFLAGS_PROGRAM=-all-static
install sapi/cli/php "$PREFIX/bin/php-static"
