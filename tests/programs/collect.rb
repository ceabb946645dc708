# frozen_string_literal: true

# Logs every cycle: its number, what GC.latest_gc_info says of it, and for explicit ones their time.
def report(nanoseconds = 0)
  info = GC.latest_gc_info
  "gc #{GC.count} #{info[:major_by] ? 'major' : 'minor'} #{info[:gc_by]} #{nanoseconds}"
end

kept = Array.new(100_000, &:to_s)
log = []
GC.start
GC.disable
puts 'ready'
$stdout.flush
$stdin.gets
GC.enable

20.times do |round|
  started = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
  GC.start(full_mark: round.even?)
  log << report(Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) - started)
end
seen = GC.count
3_000_000.times do |n|
  string = n.to_s
  kept << string if (n % 8).zero?
  next if GC.count == seen

  seen = GC.count
  log << report
end
GC.start
log << report
GC.disable
puts log
$stdout.flush
exit!(0)
