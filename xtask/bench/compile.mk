# Compiles forty small files, as a build does, and keeps nothing.
units := $(shell seq 40)

.PHONY: all $(units)
all: $(units)

$(units):
	@echo 'int main(void) { return printf("%d", $@); }' | gcc -O2 -include stdio.h -x c -c - -o /dev/null
