# frozen_string_literal: true

# Puma's configuration, with an application that writes to a large cache, which each minor
# collection must then scan. With OUT_OF_BAND it also collects between requests, now and then.
require 'digest'

template = "\0" * (1 << 20)
cache = Array.new(600_000, template)
logged_ns = nil
collected_at = Time.now

app do |_env|
  cache[0] = '.' * 200_000
  [200, {}, ["ok #{Digest::MD5.hexdigest(template)}"]]
end

out_of_band do
  if ENV['OUT_OF_BAND'] && Time.now - collected_at > 1.5
    GC.start
    collected_at = Time.now
  end
  # Ruby keeps only the sum of its collector's CPU time, so a request's pauses are logged as one.
  ms = (GC.total_time - (logged_ns || GC.total_time)) / 1e6
  logged_ns = GC.total_time
  $stdout.syswrite(format("paused %<ms>.3f ms, CPU %<ms>.3f ms\n", ms:)) if ms.positive?
end

bind "tcp://127.0.0.1:#{ENV.fetch('PORT')}"
threads 1, 1
