# frozen_string_literal: true

module Ringprof
  # Writes JSON objects. Loading the json gem here would fix its version before the program can choose.
  module JsonText
    # `pairs` holds strings.
    def self.object(pairs)
      "{#{pairs.map { |pair| pair.map { |each| quoted(each) }.join(':') }.join(',')}}"
    end

    def self.quoted(string)
      "\"#{string.scrub.gsub(/["\\\x00-\x1f]/) { |character| format('\\u%04x', character.ord) }}\""
    end
  end
  private_constant :JsonText
end
