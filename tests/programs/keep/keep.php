<?php

// Keeps items in a queue: see tests/src/keeper.rs.
[$rate, $first, $most] = array_map('intval', array_slice($argv, 2));
$queue = new SplQueue();
$start = microtime(true);
for ($made = 0;; usleep(10000)) {
    for (; $made < $first + (microtime(true) - $start) * $rate; $made++) {
        $queue->enqueue(str_repeat('x', 990));
        if (count($queue) > $most) {
            $queue->dequeue();
        }
    }
    for ($i = 0; $i < 30; $i++) {
        $cycle = new stdClass();
        $cycle->self = $cycle;
    }
    if (@unlink('measure')) {
        echo 'live ', memory_get_usage(), "\n";
    }
}
