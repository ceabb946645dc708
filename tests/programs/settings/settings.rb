# frozen_string_literal: true

# Reports the collector's settings, changes those that a program can, and reports them again.
#
# No method gives the values of the variables. But under -w Ruby tells of each one that it knows:
# its value, or else that it ignores that, and its default.
NAMES = %w[
  HEAP_INIT_SLOTS HEAP_0_INIT_SLOTS HEAP_1_INIT_SLOTS HEAP_2_INIT_SLOTS HEAP_3_INIT_SLOTS HEAP_4_INIT_SLOTS
  HEAP_FREE_SLOTS HEAP_FREE_SLOTS_MIN_RATIO HEAP_FREE_SLOTS_GOAL_RATIO HEAP_FREE_SLOTS_MAX_RATIO
  HEAP_GROWTH_FACTOR HEAP_GROWTH_MAX_SLOTS HEAP_OLDOBJECT_LIMIT_FACTOR
  HEAP_REMEMBERED_WB_UNPROTECTED_OBJECTS_LIMIT_RATIO
  MALLOC_LIMIT MALLOC_LIMIT_MAX MALLOC_LIMIT_GROWTH_FACTOR
  OLDMALLOC_LIMIT OLDMALLOC_LIMIT_MAX OLDMALLOC_LIMIT_GROWTH_FACTOR
].map { |name| "RUBY_GC_#{name}" }.freeze

def variables
  ruby = File.readlink('/proc/self/exe')
  environment = NAMES.to_h { |name| [name, ENV.fetch(name, '-1')] }
  told = IO.popen([environment, ruby, '--disable-gems', '-w', '-e', ''], err: %i[child out], &:read)
  lines = told.scan(/^(\w+)=(\S+) \(default value: (\S+)\)( is ignored)?/)
  lines.to_h { |name, value, default, ignored| [name, ignored ? default : value] }
end

def switches
  is_disabled = GC.disable
  GC.enable unless is_disabled
  all = { 'GC.disable' => is_disabled }
  all['rgengc_allow_full_mark'] = GC.config[:rgengc_allow_full_mark] if GC.respond_to?(:config)
  all
end

def report(word, settings)
  # ugc cannot reach the switches of a collector that is a library.
  settings = settings.merge(switches) unless ENV.key?('RUBY_GC_LIBRARY')
  puts "#{word} {\"settings\": {#{settings.map { |name, value| "\"#{name}\": #{value}" }.join(', ')}}}"
  $stdin.gets
end

$stdout.sync = true
settings = variables
report('ready', settings)
GC.config(rgengc_allow_full_mark: false) if GC.respond_to?(:config)
GC.disable
report('changed', settings)
