<?php
// For each number on stdin, allocates that many cycles, keeping the latest.
$kept = array_fill(0, 10000, null);
while (($line = fgets(STDIN)) !== false) {
    for ($i = 0, $count = (int) $line; $i < $count; $i++) {
        $cycle = (object) ['label' => (string) $i];
        $kept[$i % count($kept)] = $cycle->next = $cycle;
    }
    echo "done\n";
}
