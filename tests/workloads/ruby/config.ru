# frozen_string_literal: true

require 'ringprof'
require_relative 'work'

Ringprof.configure do |config|
  config.application_name = 'puma'
  config.report_pid = true
end

module ::Shop
  def self.serve_order = spin(25)
  def self.stream_rows = spin(25)
end

use Ringprof::Middleware
run(lambda do |env|
  next [200, {}, Enumerator.new { |out| out << "#{Process.pid} #{Shop.stream_rows}" }] if env['PATH_INFO'] == '/export'

  [200, {}, ["#{Process.pid} #{Shop.serve_order}"]]
end)
