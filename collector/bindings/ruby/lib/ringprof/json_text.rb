# frozen_string_literal: true

module Ringprof
  # By hand: loading the json gem here would choose its version ahead of the program.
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
