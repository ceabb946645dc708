# frozen_string_literal: true

# For each number on stdin, allocates that many cycles, keeping the latest.
kept = Array.new(10_000)
$stdout.sync = true
$stdin.each_line do |line|
  Integer(line).times do |i|
    cycle = [i.to_s]
    kept[i % kept.size] = cycle.push(cycle)
  end
  puts 'done'
end
