# frozen_string_literal: true

# Collects from many kinds of frame, and logs its own stack at each collection that it asks for.

# A method in C has no frame of its own in ugc's stacks. Its location is that of its caller.
def in_ruby(locations)
  pairs = locations.zip(locations.drop(1))
  pairs.reject { |it, outer| [it.path, it.lineno] == [outer&.path, outer&.lineno] && in_c?(it) }
       .map(&:first)
end

def in_c?(location)
  %w[each eval].include?(location.base_label)
end

def log(kind, later_lines = 0)
  frames = in_ruby(caller_locations(1)).map do |it|
    # From Ruby 3.4 a label has the method's class.
    "#{it.label.sub(/\b[A-Z]\w*[#.]/, '')}|#{it.path}|#{it.lineno + later_lines}"
  end
  warn [kind, *frames].join("\t")
end

def collect
  [GC.start, log('explicit')]
end

def recurse(depth)
  depth.zero? ? collect : recurse(depth - 1)
end

def a_method_with_a_name_that_is_too_long_to_be_embedded
  { key: 1 }.each do
    collect
  end
end

def rescuing
  raise 'on purpose'
rescue RuntimeError
  collect
end

def allocate
  last = GC.count + 3
  log('allocates', 2)
  GC.enable
  Object.new while GC.count < last
  GC.disable
end

# Fills the table of a script's lines so far that a position needs each part of its index.
def long_script(lines)
  "#{"@sum = [@sum].size\n" * lines}collect"
end

GC.disable
puts 'ready'
$stdout.flush
$stdin.gets
collect
a_method_with_a_name_that_is_too_long_to_be_embedded
rescuing
recurse(100)
Thread.new { recurse(3) }.join
Fiber.new { recurse(2) }.resume
# Each of these is garbage at once.
0.step(195, 5).each do |lines|
  binding.eval(long_script(lines), "made #{lines}", 1) # rubocop:disable Security/Eval
end
allocate
collect
exit!(0)
