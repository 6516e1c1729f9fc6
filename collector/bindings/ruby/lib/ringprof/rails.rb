# frozen_string_literal: true

module Ringprof
  # Times each controller action, and tags it as action=controller/name.
  module Rails
    # Wraps process_action, so that callbacks and rendering count too, and so that controllers
    # which are loaded already are included.
    module Controller
      private

      def process_action(*)
        tags = { 'action' => "#{controller_name}/#{action_name}" }
        return Ringprof.tag_wrapper(tags) { super } if Span.in_request?

        span = Span.new(tags)
        span.tagged { super }
      ensure
        span&.finish
      end
      ruby2_keywords :process_action
    end

    def self.install
      # A server's own configuration runs before the application loads Rails.
      require 'active_support/lazy_load_hooks' if defined?(::Gem) && ::Gem.loaded_specs.key?('actionpack')
      return if @installed || !defined?(::ActiveSupport) || !::ActiveSupport.respond_to?(:on_load)

      @installed = true
      # This runs for ActionController::Base and ::API, as each is loaded.
      ::ActiveSupport.on_load(:action_controller) { prepend Controller }
    end
  end
  private_constant :Rails
end
