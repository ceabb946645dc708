<?php
// Collects from many kinds of frame, and logs its own stack at each collection that it asks for.

// A frame of PHP's backtrace has the function that was called, and the place of that call.
function log_stack(string $kind, int $later_lines = 0): void
{
    $calls = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    foreach ($calls as $n => $call) {
        $caller = $calls[$n + 1] ?? ['function' => '{main}'];
        $name = (isset($caller['class']) ? "$caller[class]::" : '') . $caller['function'];
        $name = in_array($name, ['eval', 'require']) ? '{main}' : $name;
        $line = isset($call['line']) ? $call['line'] + $later_lines : '';
        $kind .= "\t$name|" . ($call['file'] ?? '') . "|$line";
    }
    fwrite(STDERR, "$kind\n");
}

function litter(): void
{
    $cycle = new stdClass();
    $cycle->self = $cycle;
}

function collect(): void
{
    litter();
    gc_collect_cycles(); log_stack('explicit');
}

class Shop
{
    public static function open(): void
    {
        (new self())->sell();
    }

    public function sell(): void
    {
        array_map(function () {
            collect();
        }, [1]);
    }
}

function generator(): Generator
{
    yield collect();
}

function recurse(int $depth): void
{
    $depth ? recurse($depth - 1) : collect();
}

function allocate(): void
{
    log_stack('allocates', 1);
    for ($n = 0; $n < 50000; $n++) { $cycle = new stdClass(); $cycle->self = $cycle; }
}

echo "ready\n";
fgets(STDIN);
collect();
Shop::open();
foreach (generator() as $_) {
    recurse(100);
}
// Each of these is freed at once, and the next takes its addresses.
for ($n = 0; $n < 40; $n++) {
    eval(str_repeat("\n", $n) . 'collect();');
}
if (class_exists('Fiber')) {
    (new Fiber('recurse'))->start(3);
}
allocate();
collect();
