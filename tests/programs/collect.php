<?php
// Collects cycles in every way, and logs what gc_status() says of each step:
// its name, the runs, the objects collected and the nanoseconds that it took.

class Node
{
    public $other;
}

class Nesting extends Node
{
    public function __destruct()
    {
        // This leaves a suspect, so the call has work, and is refused.
        make_cycles(Node::class, 1);
        gc_collect_cycles();
    }
}

function make_cycles(string $class, int $count): void
{
    for ($i = 0; $i < $count; $i++) {
        $node = new $class();
        $node->other = $node;
    }
}

/** Ends the step once the collector has run, so that each line of the log is one call. */
function allocate_until_collected(): void
{
    $runs = gc_status()['runs'];
    while (gc_status()['runs'] === $runs) {
        make_cycles(Node::class, 100);
    }
}

function step(string $name, string $work): void
{
    $before = gc_status();
    $begin = hrtime(true);
    $work();
    $nanoseconds = hrtime(true) - $begin;
    $after = gc_status();
    $runs = $after['runs'] - $before['runs'];
    $collected = $after['collected'] - $before['collected'];
    echo "step $name $runs $collected $nanoseconds\n";
}

echo "ready\n";
fgets(STDIN);

$alive = new Node();
for ($round = 1; $round <= 15; $round++) {
    make_cycles(Node::class, 500 * $round);
    step('explicit', 'gc_collect_cycles');
    step('empty', 'gc_collect_cycles');

    $alias = $alive;
    unset($alias);
    step('fruitless', 'gc_collect_cycles');

    make_cycles(Nesting::class, 10 * $round);
    step('nested', 'gc_collect_cycles');
    step('automatic', 'allocate_until_collected');
}
