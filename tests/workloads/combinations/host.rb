# frozen_string_literal: true

# host.rb [SETTING=VALUE]...: works in one method for each profile type, until ./stop exists.

BLOCK_BYTES = 1 << 20

class Till
  def keep_memory
    @kept = String.new(capacity: 16 * BLOCK_BYTES)
  end

  def churn_memory
    String.new(capacity: BLOCK_BYTES).clear
  end

  def burn_cpu
    count = 0
    count += 1 while count < 1_000_000
  end

  def take_nap
    sleep 0.02
  end
end

unless ARGV.empty?
  require 'ringprof'
  settings = ARGV.map { |word| word.split('=', 2) }.group_by(&:first).transform_values { |pairs| pairs.map(&:last) }
  abort unless Ringprof.configure { |config| config.settings = settings }
end

till = Till.new
till.keep_memory
puts 'ready'
$stdout.flush
app = lambda do |_env|
  till.churn_memory
  till.burn_cpu
  till.take_nap
  [200, {}, []]
end
app = Ringprof::Middleware.new(app) unless ARGV.empty?
app.call('PATH_INFO' => '/till') until File.exist?('stop')
