<?php
// Collects once, as soon as it is requested, and logs that.
$start = hrtime(true);
$cycle = new stdClass();
$cycle->self = $cycle;
unset($cycle);
gc_collect_cycles();
$line = sprintf("paused %.3f ms\n", (hrtime(true) - $start) / 1e6);
file_put_contents(getenv('LOG'), $line, FILE_APPEND);
echo "ok\n";
