<?php
// Walks a graph that is all live, and logs each run of the collector. Each object that it touches
// becomes a possible root of a cycle, unless with `--columns` it reads an array of the names.
$columns = in_array('--columns', $argv);
$pool = new stdClass();
for ($id = 0; $id < 40_000; $id++) {
    $pool->packages[] = (object) ['name' => "package $id", 'pool' => $pool];
}
$names = array_column($pool->packages, 'name');
$logged = gc_status()['collector_time'];
echo "ready\n";
for ($step = 0; true; $step++) {
    // Some garbage is always left for the collector.
    for ($i = 0; $i < 20; $i++) {
        $rule = new stdClass();
        $rule->self = $rule;
    }
    for ($i = 0; $i < 5000; $i++) {
        $id = ($step * 5000 + $i) % count($names);
        md5($columns ? $names[$id] : nameOf($pool->packages[$id]));
    }
    $seconds = gc_status()['collector_time'];
    if ($seconds > $logged) {
        printf("paused %.3f ms\n", ($seconds - $logged) * 1e3);
    }
    $logged = $seconds;
    usleep(2000);
}

function nameOf(stdClass $package): string
{
    return $package->name;
}
