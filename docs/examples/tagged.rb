# frozen_string_literal: true

require 'ringprof' # in place of: require 'pyroscope'

Pyroscope.configure do |config|
  config.application_name = ENV.fetch('APP', 'shop')
  config.server_address = ENV.fetch('SERVER', 'http://localhost:4040')
  config.tags = { 'region' => 'eu' }
end

def checkout
  (1..3_000_000).sum { |number| number % 7 }
end

Pyroscope.tag_wrapper({ 'controller' => 'checkout' }) do
  checkout
end

Pyroscope.shutdown
