# frozen_string_literal: true

# Spends known times in Ruby, in a C extension without the GVL, and in the garbage collector.
require 'zlib'
require_relative 'work'

module Shop
  module Pricing
    def discount = spin(130)
  end

  class Cart
    include Pricing

    def total = spin(310)
    def self.pack(data) = for_ms(190) { Zlib::Deflate.deflate(data) }
    def self.sweep = for_ms(150) { GC.start }
  end
end

# Text, since with random bytes several percent of the time go into growing the output.
data = Random.bytes(100_000).unpack1('H*')
report 'Shop::Cart#total', Shop::Cart.new.total
report 'Shop::Cart.pack', Shop::Cart.pack(data)
report 'Shop::Pricing#discount', Thread.new { Shop::Cart.new.discount }.value
report 'Shop::Cart.sweep', Shop::Cart.sweep
