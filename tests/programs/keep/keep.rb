# frozen_string_literal: true

# Keeps items in a queue: see tests/src/keeper.rs. They lie in the heap, or are long strings.
$stdout.sync = true
place = ARGV.shift
rate, first, most = ARGV.map(&:to_i)
queue = []
start = Time.now
made = 0
loop do
  while made < first + ((Time.now - start) * rate)
    queue << (place == 'heap' ? (1..25).inject(nil) { |rest, _| [rest] } : 'x' * 1000)
    queue.shift if queue.size > most
    made += 1
  end
  2000.times { Object.new }
  if File.exist?('measure')
    File.delete('measure')
    GC.start
    puts "live #{GC.stat(:heap_marked_slots) * 40}"
  end
  sleep 0.01
end
