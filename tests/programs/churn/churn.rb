# frozen_string_literal: true

# Replaces the trees of a forest for a second, and prints the collector's CPU time.
def grow(depth) = depth.zero? ? nil : [grow(depth - 1), grow(depth - 1)]

$stdout.sync = true
forest = Array.new(100)
puts 'ready'
$stdin.gets
before = GC.total_time
finish = Time.now + 1
(0..).each do |n|
  forest[n % forest.size] = grow(10)
  break if Time.now > finish
end
puts "done #{GC.total_time - before}"
$stdin.gets
