<?php
// Collects a cycle, and then calls exec on itself with huge_code_pages set to the next line of stdin.

$node = new stdClass();
$node->other = $node;
unset($node);
echo 'ready, collected ', gc_collect_cycles(), "\n";

if (PHP_SAPI === 'cli' && ($line = fgets(STDIN)) !== false) {
    $settings = ['-d', 'opcache.enable_cli=1', '-d', 'opcache.huge_code_pages=' . trim($line)];
    pcntl_exec(PHP_BINARY, [...$settings, __FILE__]);
}
