<?php
// Walks a graph in which every object is alive, so that the collector runs in vain. It then logs its
// thread, and the runs that gc_status() has counted there.

function visit(stdClass $package): void
{
}

$pool = new stdClass();
for ($i = 0; $i < 500000; $i++) {
    $pool->all[] = (object) ['pool' => $pool];
}
for ($pass = 0; $pass < 4; $pass++) {
    foreach ($pool->all as $package) {
        visit($package);
    }
}
gc_disable();
echo 'thread ' . basename(readlink('/proc/thread-self')) . ' runs ' . gc_status()['runs'] . "\n";
