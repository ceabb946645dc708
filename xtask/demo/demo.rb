# frozen_string_literal: true

require 'io/wait'

# Allocates gently until stdin closes.
puts 'ready'
$stdout.flush
Array.new(100, &:to_s) until $stdin.wait_readable(0.01)
