blueprint:
  name: speakerd, enrol by voice
  description: After "learn my voice as Alice", the room's next commands enrol Alice.
  domain: automation
  input:
    satellite:
      name: The room's voice satellite
      description: A request from anywhere else, or one that is typed, does nothing.
      selector:
        device:
    name_box:
      name: The room's Name to enrol
      selector:
        entity:
          filter: {domain: text, integration: mqtt}
    enrol_button:
      name: The room's Enrol button
      selector:
        entity:
          filter: {domain: button, integration: mqtt}
triggers:
  - trigger: conversation
    command: learn my voice as {name}
variables:
  satellite: !input satellite
  name: "{{ trigger.slots.name.split('[speaker')[0] | trim(' .!?') | title }}"
actions:
  - condition: "{{ trigger.device_id == satellite }}"
  - action: text.set_value
    target: {entity_id: !input name_box}
    data: {value: "{{ name }}"}
  - action: button.press
    target: {entity_id: !input enrol_button}
  - set_conversation_response: "Give me about ten commands, {{ name }}, while nobody else speaks."
