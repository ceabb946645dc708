/* global imports, print, printerr */
// Runs tenure.js under gjs. The collections of that work follow the line `go` on stderr.

const { GLib, Gio } = imports.gi;

const stdin = new Gio.DataInputStream({ base_stream: new Gio.UnixInputStream({ fd: 0 }) });

// With an empty nursery, nothing is collected between here and the line `go`.
imports.system.gc();
print("ready");
stdin.read_line(null);
printerr("go");

imports.searchPath.unshift(GLib.path_get_dirname(imports.system.programPath));
void imports.tenure;
imports.system.gc();
