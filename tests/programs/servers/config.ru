# frozen_string_literal: true

# A healthy Rack application.
run ->(_env) { [200, {}, ["ok #{Array.new(200, &:to_s).size}"]] }
