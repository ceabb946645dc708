#!/bin/sh
# Thread-safe PHP: as a program, as a library that a server embeds, and linked statically. FrankenPHP
# is shipped in the last two forms.
./configure --prefix="$PREFIX" --disable-all --disable-cgi --disable-phpdbg --enable-zts \
  --disable-zend-signals --enable-zend-max-execution-timers --enable-embed=shared --with-pic \
  CFLAGS=-O2
make install
rm sapi/cli/php
make cli EXTRA_LDFLAGS_PROGRAM=-all-static
install sapi/cli/php "$PREFIX/bin/php-static"
